"""The subjects that go unanswered. Only `worker` and what it imports may load scikit-learn."""
