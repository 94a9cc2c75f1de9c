"""Users' own Python in workers, beside torch's DataLoader."""
