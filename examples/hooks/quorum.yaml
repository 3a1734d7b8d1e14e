# A toy service of three members, of which one leads. Each says on its way out whether it was leading.
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: quorum }
spec:
  replicas: 3
  podManagementPolicy: Parallel
  selector: { matchLabels: { app: quorum } }
  template:
    metadata: { labels: { app: quorum } }
    spec:
      containers:
        - name: member
          image: busybox:1.37
          imagePullPolicy: IfNotPresent
          env:
            - { name: NODE, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }
          readinessProbe: { httpGet: { port: 8080, path: /role }, periodSeconds: 1 }
          command: [sh, -c]
          args:
            - |
              busybox mkdir -p /state/cgi-bin && cd /state
              echo "$NODE" > node
              echo follower > role
              printf '#!/bin/sh\necho "$QUERY_STRING" > /state/role\necho\n' > cgi-bin/become
              busybox chmod +x cgi-bin/become
              trap 'busybox cat role > /dev/termination-log; exit' TERM
              httpd -f -p 8080 -h /state & wait
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: quorum }
spec: { maxUnavailable: 1, selector: { matchLabels: { app: quorum } } }
---
apiVersion: v1
kind: Service
metadata: { name: quorum-0 }
spec: { ports: [{ port: 8080 }], selector: { statefulset.kubernetes.io/pod-name: quorum-0 } }
---
apiVersion: v1
kind: Service
metadata: { name: quorum-1 }
spec: { ports: [{ port: 8080 }], selector: { statefulset.kubernetes.io/pod-name: quorum-1 } }
---
apiVersion: v1
kind: Service
metadata: { name: quorum-2 }
spec: { ports: [{ port: 8080 }], selector: { statefulset.kubernetes.io/pod-name: quorum-2 } }
---
# The hook. It sees that a member on another node than NODE_NAME leads, and it may be repeated.
apiVersion: batch/v1
kind: CronJob
metadata: { name: move-leader }
spec:
  schedule: "0 0 1 1 *"
  suspend: true
  jobTemplate:
    spec:
      template:
        metadata:
          annotations: { sandbox.nodepools.internal/run-time: 1s }
        spec:
          restartPolicy: OnFailure
          containers:
            - name: move
              image: busybox:1.37
              imagePullPolicy: IfNotPresent
              command: [sh, -ec]
              args:
                - |
                  ask() { busybox wget -q -O - "http://$1:8080/$2"; }
                  for member in $QUORUM_0_SERVICE_HOST $QUORUM_1_SERVICE_HOST $QUORUM_2_SERVICE_HOST; do
                    node=`ask $member node` || continue
                    if [ "$node" = "$NODE_NAME" ]; then
                      leaving="$leaving $member"
                    elif [ -z "$next" ] || [ "`ask $member role`" = leader ]; then
                      next=$member
                    fi
                  done
                  ask "${next:?no other member answers}" "cgi-bin/become?leader"
                  for member in $leaving; do ask $member "cgi-bin/become?follower"; done
