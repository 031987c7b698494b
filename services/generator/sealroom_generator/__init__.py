"""The generator is the custodian of pilot and development domains, truth included."""
