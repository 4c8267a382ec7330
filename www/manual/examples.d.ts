declare module "virtual:manual-examples" {
  const groups: { label: string; examples: { id: string; title: string; source: string }[] }[];
  export default groups;
}
