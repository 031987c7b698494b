from sealroom.roles.custodian import Custodian
from sealroom.roles.role import RoleProcess
from sealroom.roles.settings import RoleSettings

role = RoleProcess("generator", RoleSettings())
Custodian(role)
role.serve()
