# The RayJob with one GPU worker: kubectl apply --kustomize cluster. See docs/gpu.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [rayjob.yaml]
patches:
  - target: {kind: RayJob}
    patch: |-
      - op: replace
        path: /spec/entrypoint
        value: >-
          trafficmbrl train cologne8 --out s3://YOUR_BUCKET/cologne8 --minutes 10 --address auto
          --device cuda --resume
      - op: replace
        path: /spec/rayClusterSpec/workerGroupSpecs/0/replicas
        value: 1
      - op: replace
        path: /spec/rayClusterSpec/workerGroupSpecs/0/template/spec/containers/0/resources
        value:  # Ray takes its counts of cores and GPUs from the limits
          requests: {cpu: "8", memory: 16Gi}
          limits: {cpu: "8", memory: 16Gi, nvidia.com/gpu: "1"}
