/** What `pulumi preview --policy-pack policies` runs. */
import { nodePoolPolicies } from "./index.js";

nodePoolPolicies();
