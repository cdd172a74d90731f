add_layer(deft_usage USES deft_support)
