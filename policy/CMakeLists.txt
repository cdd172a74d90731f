add_layer(deft_policy USES deft_support)
