from sealroom.roles.role import RoleProcess
from sealroom.roles.settings import RoleSettings
from sealroom_trainer.trainer import Trainer

role = RoleProcess("trainer", RoleSettings())
Trainer(role)
role.serve()
