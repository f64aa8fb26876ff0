"""What a fixed policy would earn, from rounds that another policy played."""
