<ForceField>
 <!-- The rotamer library itself: -kT ln rho(chi | phi, psi) at 300 K. -->
 <Script>
from openmm_forces.add import add_from_force_field

add_from_force_field(sys, topology, args, correction=None)
 </Script>
</ForceField>
