include { getEnvironmentFile ; getImageName } from './images'
include { buildStageCommand } from './utils'

process DRAW {
    tag "${meta.id}"
    label 'sized'
    conda { getEnvironmentFile('core') }
    container { getImageName('core', 'core', task.ext.platform) }
    ext requirements: { requirements }

    input:
    tuple val(meta), val(requirements), path('source')
    val code_digest

    output:
    path 'inputs/*', type: 'dir', arity: '1..*', emit: inputs
    path 'labels/*/*', arity: '1..*', emit: labels
    path 'truth/*', arity: '1..*', emit: truth

    script:
    buildStageCommand('draw', meta, task.cpus)

    stub:
    def specs = [(meta.id): meta.spec] + (meta.other_specs ?: [:])
    def names = specs.collectMany { id, spec -> spec.modes.collect { mode -> "${id}.${mode}" } }
    """
    mkdir truth
    for name in ${names.join(' ')}; do mkdir -p inputs/\$name labels/\$name; touch labels/\$name/scrna_labels.tsv truth/\$name.csv; done
    """
}
