/** The admission policies of one compute class, as plain data. Expressions are CEL. */
import { classTaint } from "../engine/autoscaler/group.js";
import { GROUP, Label } from "../spec/names.js";

export const tolerationOf = (name: string) => ({ ...classTaint(name), operator: "Equal" });

const quote = JSON.stringify;
const CLASS = quote(Label.computeClass);
const CONFLICTING = quote([Label.spot, Label.machineFamily]);

const SELECTOR = "object.spec.?nodeSelector.orValue({})";
const TERMS =
  "object.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])";
const termHas = (test: string) => `term.?matchExpressions.orValue([]).exists(it, ${test})`;
const anyTerm = (test: string) => `${TERMS}.exists(term, ${test})`;

const NOT_MIRROR = `!("kubernetes.io/config.mirror" in object.metadata.?annotations.orValue({}))`;
const NOT_DAEMON = `!object.metadata.?ownerReferences.orValue([]).exists(it, it.kind == "DaemonSet")`;

const selectorAsks = (name: string) => `${SELECTOR}[?${CLASS}].orValue("") == ${quote(name)}`;
const termAsks = (name: string) => termHas(`it.key == ${CLASS} && it.operator == "In" && ${quote(name)} in it.values`);
const asks = (name: string) => `${selectorAsks(name)} || ${anyTerm(termAsks(name))}`;

/** A pod may keep away from Spot or from a family. Terms are alternatives, so two of them do not conflict. */
function conflicts(name: string) {
  const inSelector = `${CONFLICTING}.exists(key, key in ${SELECTOR})`;
  const inTerm = termHas(`it.key in ${CONFLICTING} && it.operator in ["In", "Exists"]`);
  return `${inSelector} || ${anyTerm(`(${selectorAsks(name)} || ${termAsks(name)}) && ${inTerm}`)}`;
}

const add = (path: string, value: string) => `[JSONPatch{op: "add", path: ${quote(path)}, value: ${value}}]`;

function addSelector(name: string) {
  const entry = add(`/spec/nodeSelector/${Label.computeClass.replace("/", "~1")}`, quote(name));
  return `has(object.spec.nodeSelector) ? ${entry} : ${add("/spec/nodeSelector", quote({ [Label.computeClass]: name }))}`;
}

function addToleration(name: string) {
  const present = `object.spec.tolerations.exists(it, it.?key.orValue("") == ${CLASS} && it.?value.orValue("") == ${quote(name)} && it.?effect.orValue("") in ["", "NoSchedule"])`;
  const toleration = quote(tolerationOf(name));
  return `!has(object.spec.tolerations) ? ${add("/spec/tolerations", `[${toleration}]`)} : ${present} ? [] : ${add("/spec/tolerations/-", toleration)}`;
}

function matching(conditions: Record<string, string>, namespaceSelector = {}) {
  return {
    // A fault of ours must never keep a pod from starting.
    failurePolicy: "Ignore",
    matchConstraints: {
      namespaceSelector,
      resourceRules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["pods"] }],
    },
    matchConditions: Object.entries({ "not-a-mirror": NOT_MIRROR, ...conditions }).map(([name, expression]) => ({
      name,
      expression,
    })),
  };
}

const mutating = (expressions: string[]) => ({
  reinvocationPolicy: "IfNeeded",
  mutations: expressions.map((expression) => ({ patchType: "JSONPatch", jsonPatch: { expression } })),
});

export interface Policy {
  kind: "MutatingAdmissionPolicy" | "ValidatingAdmissionPolicy";
  /** Of the policy, and of its binding. */
  name: string;
  spec: object;
  binding?: object;
}

export function policiesOf(name: string): Policy[] {
  const nameOf = (purpose: string) => `${name}.${purpose}.${GROUP}`;
  const undecided = {
    "not-a-daemon": NOT_DAEMON,
    // The kubelet would refuse a pod that is bound to a node of another class.
    unbound: `object.spec.?nodeName.orValue("") == ""`,
    "names-no-class": `!(${CLASS} in ${SELECTOR}) && !${anyTerm(termHas(`it.key == ${CLASS}`))}`,
  };
  return [
    {
      kind: "MutatingAdmissionPolicy",
      name: nameOf("default"),
      spec: {
        ...matching(undecided, { matchLabels: { [Label.defaultComputeClass]: name } }),
        ...mutating([addSelector(name), addToleration(name)]),
      },
    },
    {
      kind: "MutatingAdmissionPolicy",
      name: nameOf("toleration"),
      spec: { ...matching({ "asks-for-the-class": asks(name) }), ...mutating([addToleration(name)]) },
    },
    {
      kind: "ValidatingAdmissionPolicy",
      name: nameOf("selectors"),
      spec: {
        // A DaemonSet causes no scale-up, and may well be meant for just the Spot nodes of a class.
        ...matching({ "not-a-daemon": NOT_DAEMON, "asks-for-the-class": asks(name) }),
        validations: [
          {
            expression: `!(${conflicts(name)})`,
            message: `A pod of compute class ${name} cannot also select ${Label.spot} or ${Label.machineFamily}, since the class's priorities choose the machine. Remove that selector, or use another class`,
          },
        ],
      },
      binding: { validationActions: ["Deny"] },
    },
  ];
}
