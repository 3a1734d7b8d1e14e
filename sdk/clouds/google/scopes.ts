/** The short names that `gcloud` and Google's provider take for OAuth scopes, where they are not the URL's last part. */
const ALIASES: Record<string, string> = {
  "cloud-source-repos": "source.full_control",
  "cloud-source-repos-ro": "source.read_only",
  "compute-ro": "compute.readonly",
  "compute-rw": "compute",
  "logging-write": "logging.write",
  "monitoring-read": "monitoring.read",
  "monitoring-write": "monitoring.write",
  "service-control": "servicecontrol",
  "service-management": "service.management.readonly",
  sql: "sqlservice",
  "sql-admin": "sqlservice.admin",
  "storage-full": "devstorage.full_control",
  "storage-ro": "devstorage.read_only",
  "storage-rw": "devstorage.read_write",
  trace: "trace.append",
  "useraccounts-ro": "cloud.useraccounts.readonly",
  "useraccounts-rw": "cloud.useraccounts",
  "userinfo-email": "userinfo.email",
};

export const scopeUrl = (scope: string) =>
  scope.includes("/")
    ? scope
    : `https://www.googleapis.com/auth/${Object.hasOwn(ALIASES, scope) ? ALIASES[scope] : scope}`;
