"""When a hidden rule may have changed, is it worth paying for a probe chosen from the current belief?"""
