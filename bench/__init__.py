"""Times Roost beside its peers and checks the accuracy of each."""
