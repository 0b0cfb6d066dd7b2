include { getEnvironmentFile ; getImageName } from './images'
include { listStagedPaths } from './staging'
include { buildStageCommand } from './utils'

def buildPlanCommand(designs, summaries, custom_methods, arguments, cpus) {
    def staged_paths = [designs: listStagedPaths(designs), summaries: listStagedPaths(summaries), custom_methods: listStagedPaths(custom_methods)]
    buildStageCommand('plan', staged_paths + arguments, cpus)
}

process PLAN {
    label 'small'
    conda { getEnvironmentFile('core') }
    container { getImageName('core', 'core', task.ext.platform) }

    input:
    path designs, stageAs: 'design?/*', arity: '1..*'
    path summaries, stageAs: 'summary?/*', arity: '1..*'
    path custom_methods, stageAs: 'method?/*'
    val arguments
    val code_digest

    output:
    path 'tasks.json', emit: tasks
    path 'plan.json', emit: plan

    script:
    buildPlanCommand(designs, summaries, custom_methods, arguments, task.cpus)

    stub:
    // A stub run uses the real plan, so that it has the real number and size of tasks.
    buildPlanCommand(designs, summaries, custom_methods, arguments, task.cpus)
}
