# Values for Deft's chart. Only pods in the namespace "serving" may be urgent.
priorityClasses:
  interactive: high
  batch: low

settings:
  DEFT_MAX_PRIORITY: normal
  DEFT_MAX_MIN_SHARE: 1%

namespaces:
  serving:
    DEFT_MAX_PRIORITY: high
  research:
    DEFT_WEIGHT: 3
    DEFT_MEMORY_QUOTA: 20GiB
