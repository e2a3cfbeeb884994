"""The fuser's rules, one by one."""
