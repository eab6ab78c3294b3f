"""From a backbone to finished side chains."""
