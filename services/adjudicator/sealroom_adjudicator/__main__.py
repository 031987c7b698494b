from sealroom.roles.role import RoleProcess
from sealroom.roles.settings import RoleSettings
from sealroom_adjudicator.adjudicator import Adjudicator

role = RoleProcess("adjudicator", RoleSettings())
Adjudicator(role)
role.serve()
