# Trains on a Ray cluster that KubeRay makes for this job. docs/cluster-files.md has the commands.
# Change the image and the entrypoint. Ray's settings are in the image: see the Dockerfile.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: trafficmbrl
spec:
  entrypoint: >-
    trafficmbrl train cologne8 --out s3://YOUR_BUCKET/cologne8 --minutes 10 --address auto --resume
  backoffLimit: 3  # each retry gets a new cluster, and goes on from the checkpoint
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  rayClusterSpec:
    rayVersion: "2.61.0"  # the Dockerfile's RAY_VERSION
    authOptions:
      mode: token  # KubeRay makes the token, and gives it to every pod
    headGroupSpec:
      serviceType: ClusterIP  # the dashboard takes the submission, and stays inside the cluster
      enableIngress: false
      rayStartParams:
        num-cpus: "0"  # the head's cores are for the learner
      template:
        spec:
          automountServiceAccountToken: false
          containers:
            - name: head
              image: &image registry.example.com/trafficmbrl:0.1.0
              envFrom:
                - secretRef:
                    name: trafficmbrl-s3
                    optional: true
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
              securityContext: &unprivileged
                runAsNonRoot: true
                allowPrivilegeEscalation: false
                capabilities:
                  drop: [ALL]
                seccompProfile:
                  type: RuntimeDefault
    workerGroupSpecs:
      - groupName: workers
        replicas: 4
        minReplicas: 1
        maxReplicas: 100
        rayStartParams: {}
        template:
          spec:
            automountServiceAccountToken: false
            containers:
              - name: worker
                image: *image
                resources:  # Ray takes its count of cores from the limit
                  requests: {cpu: "4", memory: 8Gi}
                  limits: {cpu: "4", memory: 8Gi}
                securityContext: *unprivileged
