import sys

from sealroom.errors import SealroomError
from sealroom.roles.identity import Identity
from sealroom.roles.service import serve
from sealroom.roles.settings import RoleSettings
from sealroom.roles.store import Store
from sealroom_ledger.app import create_app
from sealroom_ledger.audit.live import AuditSettings, admit_auditors
from sealroom_ledger.book import Book
from sealroom_ledger.shelf import MIGRATIONS

settings = RoleSettings()
identity = Identity.load("ledger", settings.home, settings.public_keys)
try:
    book = Book(Store.open(identity, settings, [MIGRATIONS]), identity, settings.home)
    admit_auditors(book, AuditSettings(), settings.home)
except (SealroomError, OSError) as error:
    sys.exit(f"error: {error}")
serve(create_app(book, identity), settings)
