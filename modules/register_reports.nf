include { getEnvironmentFile ; getImageName } from './images'

// Seqera's Reports tab lists only files that pass through `publishDir`. These are already in
// --outdir, so with `overwrite: false` Nextflow registers them and writes nothing.
process REGISTER_REPORTS {
    label 'small'
    conda { getEnvironmentFile('core') }
    container { getImageName('core', 'core', task.ext.platform) }

    input:
    path files, stageAs: 'staged/*'

    output:
    path '*.{html,csv}', emit: reports

    script:
    """
    cp staged/* .
    """

    stub:
    """
    cp staged/* .
    """
}
