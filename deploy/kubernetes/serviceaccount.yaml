# The pod's AWS credentials. IRSA needs the annotation eks.amazonaws.com/role-arn, and Pod Identity
# an association with this account. Either mounts a token of its own.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gridtide
# gridtide never calls the Kubernetes API.
automountServiceAccountToken: false
