"""The confirmer stays sealed until the freeze, then is the custodian of domains drawn from a beacon pulse."""
