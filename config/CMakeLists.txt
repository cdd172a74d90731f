add_layer(deft_config USES deft_support)
