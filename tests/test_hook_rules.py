"""The hooks' rules, one by one."""
