from hf_sslre.audit.judging import judge_labels as judge_labels
