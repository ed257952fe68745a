# One scan on Kubernetes, on a Ray cluster that grows with it and is deleted afterwards. It needs the KubeRay operator.
# Set `image` to your build of cluster/Dockerfile and `--out` to your bucket. Then:
#
#     kubectl create configmap cyscan-job --from-file=job.yaml=jobs/ks_metrics.yaml
#     kubectl create secret generic cyscan --from-env-file=cyscan.env
#     kubectl apply --filename cluster/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: cyscan
spec:
  entrypoint: cyscan run /job/job.yaml --out s3://my-bucket/my-study --address auto --json
  backoffLimit: 5 # if the head or the driver is lost, a new cluster resumes the study
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {idleTimeoutSeconds: 120}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"} # no row can take the driver down
      template:
        spec:
          volumes: &volumes
            - {name: job, configMap: {name: cyscan-job}}
          containers:
            - &container
              name: ray
              image: cyscan:latest
              envFrom: [{secretRef: {name: cyscan}}]
              volumeMounts: [{name: job, mountPath: /job}]
              resources:
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 1
        minReplicas: 0
        maxReplicas: 32
        template:
          spec:
            volumes: *volumes
            containers:
              - <<: *container
                resources:
                  limits: {cpu: "8", memory: 16Gi}
      - groupName: gpu # started for a job that has the key `gpus`
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        template:
          spec:
            volumes: *volumes
            tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
            containers:
              - <<: *container
                resources:
                  limits: {cpu: "4", memory: 24Gi, nvidia.com/gpu: "1"}
