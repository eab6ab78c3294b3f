<ForceField>
 <!-- The correction of amber19 toward the rotamer library's populations, for dynamics. -->
 <Script>
from openmm_forces.add import add_from_force_field

add_from_force_field(sys, topology, args, correction="amber19")
 </Script>
</ForceField>
