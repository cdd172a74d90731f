add_layer(deft_report USES deft_support)
