from sealroom.roles.role import RoleProcess
from sealroom.roles.settings import RoleSettings
from sealroom_oracle.oracle import Oracle

role = RoleProcess("oracle", RoleSettings())
Oracle(role)
role.serve()
