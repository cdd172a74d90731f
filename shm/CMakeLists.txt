add_layer(deft_shm USES deft_support deft_policy)
