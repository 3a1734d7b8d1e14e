/** Kubernetes quantities, such as `500m` and `32Gi`. */
import { z } from "zod";

const DECIMAL: Record<string, number> = { n: -9, u: -6, m: -3, "": 0, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const BINARY = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/**
 * CPU in millicores, and anything else as a count. It rounds up, as the scheduler does. The power of ten is applied in
 * the text, since 1.1 * 1000 is above 1100.
 */
export function amountOf(resource: string, quantity: string): number {
  const [, digits = "0", suffix = ""] = /^([-+]?[\d.]+)(.*)$/.exec(quantity) ?? [];
  const binary = BINARY.indexOf(suffix) + 1;
  const exponent = binary ? 0 : (DECIMAL[suffix] ?? Number(suffix.slice(1)));
  return Math.ceil(Number(`${digits}e${exponent + (resource === "cpu" ? 3 : 0)}`) * 1024 ** binary);
}

export const cpuQuantity = z
  .union([z.string(), z.number()])
  .refine((it) => /^\d{1,7}(\.\d{1,3})?m?$/.test(String(it)), 'must be a number of cores, such as "8" or "500m"')
  .transform((it) => amountOf("cpu", String(it)));

/** A bare number would be bytes, which is never what is meant. */
export const memoryQuantity = z
  .string()
  .regex(/^\d{1,7}(\.\d{1,3})?[MGT]i?$/, 'must be an amount with a unit, such as "32Gi" or "512Mi"')
  .transform((it) => amountOf("memory", it));
