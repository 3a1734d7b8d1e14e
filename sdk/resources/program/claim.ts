/**
 * Pulumi records a resource only when its `create` returns, and skips its `delete` for `deletedWith`. So each pool and
 * class has a claim: a second resource that enters the state before any machine is bought, and leaves it last.
 */
import * as pulumi from "@pulumi/pulumi";
import { ancestorsOf } from "./lineage.js";
import { type Kind, stubOf, typeOf } from "./stub.js";

const claimName = (name: string) => `${name}-claim`;

/** The claim's alias for one of its resource's. */
function aliasOf(kind: Kind, alias: pulumi.Unwrap<pulumi.URN | pulumi.Alias>) {
  if (typeof alias === "string") return claimName(alias.replace(`${typeOf(kind)}::`, `${typeOf(`${kind}Claim`)}::`));
  const { type: _type, name, ...rest } = alias;
  return name === undefined ? rest : { ...rest, name: claimName(name) };
}

/** `apply` alone never says that a value is unknown, and `isSecret` resolves once it has run or been passed over. */
async function isSet(output: pulumi.Output<unknown>) {
  let value: unknown;
  await pulumi.isSecret(
    output.apply((known) => {
      value = known;
    }),
  );
  return Boolean(value);
}

class Claim extends pulumi.dynamic.Resource {
  /** An input. A preview, which has no id for a new resource, gives it back unless `--target` leaves the claim out. */
  declare readonly claims: pulumi.Output<string | undefined>;
}

/** Gives the claim's id, for the resource to have as an input. `inputs` are the claim's, and `args` the resource's. */
export function declareClaim(
  kind: Kind,
  name: string,
  inputs: object,
  args: object,
  options: pulumi.CustomResourceOptions,
): Promise<pulumi.Output<string> | undefined> {
  const ancestors = ancestorsOf(options);
  const inherited = <Option extends "deletedWith" | "retainOnDelete">(option: Option) =>
    ancestors.map((it) => it.options[option]).find((value) => value !== undefined);
  const deletedWith = options.deletedWith ?? inherited("deletedWith");
  const retained = options.retainOnDelete ?? inherited("retainOnDelete");

  // No option undoes an inherited `deletedWith`, so the claim leaves such a parent, and its name must do without it.
  const isApart = inherited("deletedWith") !== undefined;
  const path = isApart ? ancestors.flatMap(({ type }) => type ?? []).reverse() : [];
  const place = isApart
    ? {}
    : {
        parent: options.parent,
        aliases: options.aliases?.map((alias) => pulumi.output(alias).apply((known) => aliasOf(kind, known))),
      };

  // Whatever the machines need must outlast the claim too. An ancestor waits for the resource, which waits for the claim.
  const dependsOn = pulumi
    .all([options.dependsOn ?? [], pulumi.output(args)])
    .apply(([given]) =>
      [given, deletedWith ?? []]
        .flat()
        .filter((it) => !ancestors.some(({ resource }) => resource === it && pulumi.ComponentResource.isInstance(it))),
    );

  const claim = new Claim(
    stubOf(`${kind}Claim`),
    claimName([...path, name].join("/")),
    { ...inputs, claims: kind, retained: retained || undefined, deletedWith: deletedWith ? true : undefined },
    { ...place, dependsOn, protect: false, retainOnDelete: false },
    "nodepools",
    `${kind}Claim`,
  );
  // Pulumi refuses to update a resource that depends on one which it has not created.
  const proof = pulumi.runtime.isDryRun() ? claim.claims : claim.id;
  return isSet(proof).then((exists) => (exists ? claim.id : undefined));
}
