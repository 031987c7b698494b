from sealroom.confirmation import secret_of
from sealroom.roles.custodian import Custodian
from sealroom.roles.role import RoleProcess
from sealroom_confirmer.opener import ConfirmerSettings, Opener

settings = ConfirmerSettings()
role = RoleProcess("confirmer", settings)
Opener(role, settings)
Custodian(role, lambda evidence, domain: secret_of(evidence, domain.seed))
role.serve()
