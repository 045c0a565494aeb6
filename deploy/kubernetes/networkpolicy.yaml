apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: trestle
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: trestle
  policyTypes: [Ingress, Egress]
  ingress:
    # Peers and relayers, from anywhere. Both listeners are made for untrusted clients.
    - ports:
        - {port: p2p}
        - {port: rpc}
    # The ops listener has no authentication.
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - {port: ops}
  egress:
    # DNS. It has no destination, because a node-local cache is neither a pod nor a public address.
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    # Your own chain nodes, and peers inside the cluster: give their pods this label.
    - to:
        - namespaceSelector: {}
          podSelector:
            matchLabels:
              trestle-upstream: "true"
    # Public providers and peers. A peer may listen on any port.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock:
            cidr: 2000::/3
      ports:
        - {protocol: TCP}
