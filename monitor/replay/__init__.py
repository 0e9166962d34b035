"""Golden sets on the stored traffic: made from reviews, replayed, and watched for lost answers."""
