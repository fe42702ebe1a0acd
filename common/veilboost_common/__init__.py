"""What both kinds of node share."""
