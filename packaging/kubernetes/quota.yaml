# Made from the Helm chart by packaging/helm/make-manifests.sh.
# GKE admits pods of this priority only into a namespace that has a quota for them. The number limits nothing.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: corecatch
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical]}
