# On each machine, with its own number from 0 and the address of machine 0:
#   accelerate launch --config_file several-nodes.yaml --machine_rank 0 --main_process_ip ADDRESS \
#       -m hf_sslre train train.jsonl --output model
compute_environment: LOCAL_MACHINE
# Also for machines without GPUs: with MULTI_CPU, accelerate would need MPI to start the processes.
distributed_type: MULTI_GPU
use_cpu: false
num_machines: 2
num_processes: 2 # On all machines together: one for each GPU.
main_process_port: 29500
rdzv_backend: static
same_network: true
mixed_precision: "no" # hf_sslre chooses for the hardware; see --bf16.
