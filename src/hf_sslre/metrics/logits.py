from hf_sslre.metrics.scoring import score_logits as score_logits
