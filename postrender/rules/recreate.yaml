# What a recreate keeps, and what it may do without a strategy that names the object. A config file cannot add to this.

# The finalizers of Kubernetes itself. Any other is an operator's, which may delete what the operator manages.
harmlessFinalizers:
  - foregroundDeletion
  - orphan
  - batch.kubernetes.io/job-tracking
  - kubernetes.io/vac-protection
  - networking.k8s.io/service-cidr-finalizer
  - resource.kubernetes.io/delete-protection
  - service.kubernetes.io/load-balancer-cleanup
  - postrender/recreate

# When the new object is the chart's form, it gets what others have set on the old one, except for these fields.
notCarriedOver:
  - /status
  - /metadata/finalizers
  # recreate/service_form.py decides about these.
  - /spec/clusterIP
  - /spec/clusterIPs
  - /spec/healthCheckNodePort

# Owned objects that a controller makes again for the new owner.
madeAgain:
  - group: discovery.k8s.io
    kind: EndpointSlice
    when: {/metadata/labels/endpointslice.kubernetes.io~1managed-by: endpointslice-controller.k8s.io}

# The kinds whose selectors follow the pods to their new labels, if they belong to the release.
followPods: [Service, NetworkPolicy, PodDisruptionBudget]

# The kinds that stop a recreate if they are outside the release and would lose its pods.
mustKeepPods: [Service, NetworkPolicy]
