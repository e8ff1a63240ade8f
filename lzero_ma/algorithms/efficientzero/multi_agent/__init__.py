"""What several agents change: subclasses of the model, the policy and the learner."""
