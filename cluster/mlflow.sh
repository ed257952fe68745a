#!/usr/bin/env bash
# An MLflow server with its runs in PostgreSQL and its artifacts on S3. It needs cyscan, psycopg2-binary and boto3.
#
#     MLFLOW_BACKEND_STORE_URI=postgresql+psycopg2://mlflow@database/mlflow PGPASSWORD=... \
#     MLFLOW_ARTIFACTS_DESTINATION=s3://bucket/mlflow cluster/mlflow.sh HOST [PORT]
#
# Jobs then take MLFLOW_TRACKING_URI=http://HOST:PORT. The server has no login, so HOST must be a private address.
# MLflow's assistant, which would run commands for any local user, is left out.
# It alone needs the keys of the bucket, in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and AWS_ENDPOINT_URL if not at AWS.
set -euo pipefail

: "${MLFLOW_BACKEND_STORE_URI:?name the database}" "${MLFLOW_ARTIFACTS_DESTINATION:?name the bucket}"
host=${1:?give the private address of this machine}
port=${2:-5000}
export MLFLOW_DISABLE_TELEMETRY=true DO_NOT_TRACK=true MLFLOW_MODEL_CATALOG_URI= MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
export MLFLOW_ENABLE_AI_GATEWAY=false AWS_EC2_METADATA_DISABLED=${AWS_EC2_METADATA_DISABLED:-true}
exec mlflow server --app-name cyscan --host "$host" --port "$port" --workers "${MLFLOW_WORKERS:-2}" \
    --allowed-hosts "$host:$port,localhost:*,127.0.0.1:*" --cors-allowed-origins "http://$host:$port"
