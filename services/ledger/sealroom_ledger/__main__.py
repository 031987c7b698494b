from sealroom.roles.database import open_database
from sealroom.roles.identity import Identity
from sealroom.roles.service import serve
from sealroom.roles.settings import RoleSettings
from sealroom.roles.store import Store
from sealroom_ledger.app import create_app
from sealroom_ledger.book import Book
from sealroom_ledger.tables import MIGRATIONS

settings = RoleSettings()
identity = Identity.load("ledger", settings.home, settings.public_keys)
store = Store(open_database(settings.home, settings.database_url, [MIGRATIONS]))
serve(create_app(Book(store, identity), identity), settings)
