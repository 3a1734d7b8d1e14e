/** `nodeSystemConfig`: the kubelet's and the kernel's settings. */
import { z } from "zod";
import { crossCheck } from "../cross-check.js";
import { between, each, flag, int, like, seconds, some, text } from "./fields.js";

const INT32 = 2 ** 31 - 1;
/** The kubelet's own value for `imageGcLowThresholdPercent`. */
const DEFAULT_GC_LOW = 80;

const int32 = between(-INT32 - 1, INT32);
const percentage = like(/^\d+(\.\d+)?%$/, "10%");
const period = like(/^(\d+(\.\d+)?([nuµm]?s|m|h))+$/, "1m30s");

const perSignal = <Schema extends z.ZodType>(schema: Schema) =>
  each(
    ["imagefsAvailable", "imagefsInodesFree", "memoryAvailable", "nodefsAvailable", "nodefsInodesFree", "pidAvailable"],
    schema,
  );

const atMostOne = (...fields: string[]) =>
  crossCheck<Record<string, unknown>>((it, refuse) => {
    const [first, ...others] = fields.filter((field) => it[field] !== undefined);
    for (const field of others) refuse(field, `cannot go with ${first}: remove one of them`);
  });

const kubeletConfig = some({
  allowedUnsafeSysctls: z
    .array(like(/^([a-z\d]([-_a-z\d]*[a-z\d])?[./])*([a-z\d][-_a-z\d]*)?[a-z\d*]$/, "net.*").max(253))
    .max(100),
  containerLogMaxFiles: between(2, 10),
  containerLogMaxSize: like(/^(\d+(\.\d+)?[KMG]i)+$/, "10Mi"),
  containerLogMaxWorkers: between(1, 10),
  containerLogMonitorInterval: seconds(3, 300),
  ...each(["cpuCfsQuota", "singleProcessOOMKill"], flag),
  cpuCfsQuotaPeriod: like(/^[1-9]\d*m?s$/, "100ms"),
  cpuManagerPolicy: z.enum(["none", "static"]),
  crashLoopBackOff: some({ maxContainerRestartPeriod: period }),
  evictionMaxPodGracePeriodSeconds: between(0, 300),
  evictionMinimumReclaim: some(perSignal(percentage)),
  evictionSoft: some({ ...perSignal(percentage), memoryAvailable: like(/^\d+(\.\d+)?[KMG]i$/, "500Mi") }),
  evictionSoftGracePeriod: some(perSignal(period)),
  imageGcHighThresholdPercent: between(11, 85),
  imageGcLowThresholdPercent: between(10, 84),
  ...each(["imageMaximumGcAge", "imageMinimumGcAge"], period),
  maxParallelImagePulls: between(2, 5),
  memoryManager: some({ policy: z.enum(["None", "Static"]) }),
  podPidsLimit: between(1024, 2 ** 22),
  reservedResourcesConfig: some({ cpuReservedMillicore: int, memoryReservedMib: int }),
  shutdownGracePeriodCriticalPodsSeconds: between(0, 120),
  shutdownGracePeriodSeconds: z.literal([0, 30, 120]),
  topologyManager: some({
    policy: z.enum(["none", "best-effort", "restricted", "single-numa-node"]),
    scope: z.enum(["container", "pod"]),
  }),
}).check(
  crossCheck((it, refuse) => {
    const low = it.imageGcLowThresholdPercent ?? DEFAULT_GC_LOW;
    if ((it.imageGcHighThresholdPercent ?? Infinity) <= low)
      refuse("imageGcHighThresholdPercent", `must be above imageGcLowThresholdPercent, which is ${low}`);
    if ((it.shutdownGracePeriodCriticalPodsSeconds ?? -1) > (it.shutdownGracePeriodSeconds ?? -1))
      refuse("shutdownGracePeriodCriticalPodsSeconds", "needs a shutdownGracePeriodSeconds that is at least as long");
  }),
);

const sysctls = some({
  ...each(["fs.aio-max-nr", "net.netfilter.nf_conntrack_max"], between(2 ** 16, 2 ** 22)),
  "fs.file-max": between(104_857, 2 ** 26),
  ...each(["fs.inotify.max_user_instances", "fs.inotify.max_user_watches"], between(8192, 2 ** 20)),
  "fs.nr_open": between(2 ** 20, 2_147_483_584),
  "kernel.core_pattern": like(/^\/[-\w/.%]+$/, "/var/core.%p").max(128),
  ...each(["kernel.dmesg_restrict", "kernel.softlockup_panic"], flag),
  "kernel.keys.maxbytes": between(20_000, 2 ** 21),
  "kernel.keys.maxkeys": between(200, 2 ** 20),
  "kernel.kptr_restrict": between(0, 2),
  "kernel.perf_event_paranoid": between(-1, 3),
  "kernel.sched_rt_runtime_us": between(-1, 1_000_000),
  ...each(["kernel.shmall", "kernel.shmmax"], like(/^\d+$/, "4096").max(20)),
  "kernel.shmmni": between(4096, 32_768),
  "kernel.sysrq": between(0, 511),
  "kernel.yama.ptrace_scope": between(0, 3),
  ...each(["net.core.busy_poll", "net.core.busy_read"], between(0, INT32)),
  ...each(["net.core.netdev_max_backlog", "net.core.optmem_max"], between(1, INT32)),
  ...each(["net.core.rmem_default", "net.core.rmem_max"], between(2304, INT32)),
  ...each(["net.core.wmem_default", "net.core.wmem_max"], between(4608, INT32)),
  "net.core.somaxconn": between(128, INT32),
  "net.ipv4.neigh.default.gc_thresh1": between(0, 2 ** 18),
  "net.ipv4.neigh.default.gc_thresh2": between(512, 2 ** 19),
  "net.ipv4.neigh.default.gc_thresh3": between(1024, 2 ** 20),
  "net.ipv4.tcp_congestion_control": like(/^\w+$/, "bbr").max(10),
  ...each(["net.ipv4.tcp_ecn", "net.ipv4.tcp_mtu_probing", "net.ipv4.tcp_tw_reuse"], between(0, 2)),
  "net.ipv4.tcp_max_orphans": between(16_384, 2 ** 18),
  "net.ipv4.tcp_max_tw_buckets": between(4096, INT32),
  ...each(["net.ipv4.tcp_rmem", "net.ipv4.tcp_wmem"], text),
  "net.ipv4.tcp_syn_retries": between(1, 127),
  ...each(["net.ipv6.conf.all.disable_ipv6", "net.ipv6.conf.default.disable_ipv6"], flag),
  ...each(["net.ipv6.conf.default.forwarding", "net.netfilter.nf_conntrack_acct"], flag),
  "net.netfilter.nf_conntrack_buckets": between(2 ** 16, 2 ** 19),
  "net.netfilter.nf_conntrack_tcp_timeout_close_wait": between(60, 3600),
  "net.netfilter.nf_conntrack_tcp_timeout_established": between(600, 86_400),
  "net.netfilter.nf_conntrack_tcp_timeout_time_wait": between(1, 600),
  ...each(["vm.dirty_background_bytes", "vm.dirty_bytes"], between(0, 2 ** 36)),
  ...each(["vm.dirty_background_ratio", "vm.dirty_ratio"], between(1, 100)),
  "vm.dirty_expire_centisecs": between(0, 6000),
  "vm.dirty_writeback_centisecs": between(0, 1000),
  "vm.max_map_count": between(2 ** 16, INT32),
  "vm.min_free_kbytes": between(67_584, 2 ** 20),
  "vm.overcommit_memory": z.literal([0, 1, 2]),
  ...each(["vm.overcommit_ratio", "vm.vfs_cache_pressure"], between(0, 100)),
  "vm.swappiness": between(0, 200),
  "vm.watermark_scale_factor": between(10, 3000),
});

const swapProfile = (maxPercent: number) =>
  some({ swapSizeGib: int.min(1), swapSizePercent: between(1, maxPercent) }).check(
    atMostOne("swapSizeGib", "swapSizePercent"),
  );

const prefixed = <Prefix extends string, Name extends string>(prefix: Prefix, names: Name[]) =>
  z.enum([...names, "UNSPECIFIED" as const].map((name) => `${prefix}_${name}` as const));

const linuxNodeConfig = some({
  accurateTimeConfig: some({ enablePtpKvmTimeSync: flag }),
  additionalEtcHosts: z.array(z.strictObject({ host: text.min(1), ip: text.min(1) })),
  ...each(
    ["additionalEtcResolvConf", "additionalEtcSystemdResolvedConf"],
    z.array(some({ value: z.array(text).max(256) }).extend({ key: text.min(1) })),
  ),
  customNodeInit: some({
    initScript: some({
      args: z.array(text.min(1).max(512)).max(50),
      gcpSecretManagerSecretUri: text.max(256),
      gcsGeneration: int,
      gcsUri: text.max(1024),
    }),
  }),
  diskIoScheduler: some(
    each(["nodeAttachedDiskIoScheduler", "nodeSystemIoScheduler"], z.enum(["mq-deadline", "bfq", "kyber", "none"])),
  ),
  hugepageConfig: some(each(["hugepage_size1g", "hugepage_size2m"], int.min(1))),
  kernelOverrides: some({
    kernelCommandlineOverrides: some({
      initOnAlloc: prefixed("INIT_ON_ALLOC", ["OFF"]),
      specRstackOverflow: prefixed("SPEC_RSTACK_OVERFLOW", ["OFF"]),
    }),
    lruGen: some({ enabled: flag, minTtlMs: int32 }),
  }),
  nodeVfioConfig: some({ dmaEntryLimit: between(65_535, 2 ** 22) }),
  swapConfig: some({
    enabled: flag,
    encryptionConfig: some({ disabled: flag }),
    bootDiskProfile: swapProfile(50),
    ephemeralLocalSsdProfile: swapProfile(80),
    dedicatedLocalSsdProfile: some({ diskCount: int.min(1) }),
  }).check(atMostOne("bootDiskProfile", "ephemeralLocalSsdProfile", "dedicatedLocalSsdProfile")),
  sysctls,
  timeZone: text.max(256),
  transparentHugepageDefrag: prefixed("TRANSPARENT_HUGEPAGE_DEFRAG", [
    "ALWAYS",
    "DEFER",
    "DEFER_WITH_MADVISE",
    "MADVISE",
    "NEVER",
  ]),
  transparentHugepageEnabled: prefixed("TRANSPARENT_HUGEPAGE_ENABLED", ["ALWAYS", "MADVISE", "NEVER"]),
});

export const nodeSystemConfig = some({ kubeletConfig, linuxNodeConfig });
