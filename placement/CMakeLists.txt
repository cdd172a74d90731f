add_layer(deft_placement USES deft_config deft_nvml deft_shm)
