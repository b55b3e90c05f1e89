"""Label pairs that have no labels: with an entailment model, rules, a knowledge base or an LLM."""
