"""What both roles' reports share. A node imports this only when it is asked for one."""
