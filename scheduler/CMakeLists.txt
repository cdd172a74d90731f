add_layer(deft_scheduler USES deft_config deft_predictor deft_shm deft_usage)
target_compile_options(deft_scheduler PRIVATE -fvisibility=hidden)
target_compile_definitions(deft_scheduler PRIVATE DEFT_VERSION="${PROJECT_VERSION}")
