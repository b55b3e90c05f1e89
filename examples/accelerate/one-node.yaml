# accelerate launch --config_file one-node.yaml -m hf_sslre train train.jsonl --output model
compute_environment: LOCAL_MACHINE
# Also for a machine without GPUs: with MULTI_CPU, accelerate would start one process unless MPI starts the rest.
distributed_type: MULTI_GPU
use_cpu: false
num_machines: 1
num_processes: 2 # One for each GPU.
mixed_precision: "no" # hf_sslre chooses for the hardware; see --bf16.
