"""From a model's output to a decision: policy, strategy, reasons and counterfactuals."""
